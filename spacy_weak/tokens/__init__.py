"""What the package stores on a Doc: votes, aggregates and gold."""
