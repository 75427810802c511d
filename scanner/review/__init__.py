"""Picture groups, the review page and prevalence."""
