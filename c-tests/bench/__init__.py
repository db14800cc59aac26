"""Times Ferrule and its peers side by side."""
