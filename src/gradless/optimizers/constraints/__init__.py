"""Constraints for methods that know nothing of them."""
