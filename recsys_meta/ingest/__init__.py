"""From raw tables to a dataset's: columns, values, cleaning and splitting, for files and frames alike."""
