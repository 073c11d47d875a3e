"""What one worker holds and does: its models, threads and background chores."""
