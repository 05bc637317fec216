"""From aggregates and gold to training targets, readers and exports."""
