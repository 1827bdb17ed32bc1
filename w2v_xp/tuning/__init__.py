"""Searching for the options that suit a corpus, within a time limit."""
