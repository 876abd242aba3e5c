"""Ask many questions of one medium, with a local model or an API."""
