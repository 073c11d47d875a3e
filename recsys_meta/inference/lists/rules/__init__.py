"""What a merchandiser can ask of a row. To add a rule, subclass `base.Rule` in a new file here."""
