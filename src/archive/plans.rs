//! Saving and loading plans.
