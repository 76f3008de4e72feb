"""What happens over the steps of a scenario, on one node or with devices."""
