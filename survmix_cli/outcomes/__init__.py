"""One Outcome for each kind of response."""
