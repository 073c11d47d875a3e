"""What users run to judge methods: `compare`, `tune`, other data, and reports as pages and tables."""
