"""The README's app against its peers: a model streams answers, and tabs time each token."""
