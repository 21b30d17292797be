"""Search by a model of all that has been evaluated, for budgets of up to a few hundred."""
