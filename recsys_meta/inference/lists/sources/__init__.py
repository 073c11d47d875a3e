"""Where a list's items come from. To add a source, subclass `base.Source` in a new file here."""
