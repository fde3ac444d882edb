"""Objects on other machines. Only these modules load network libraries."""
