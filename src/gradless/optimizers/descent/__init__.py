"""Methods that follow a gradient, and ways to estimate one."""
