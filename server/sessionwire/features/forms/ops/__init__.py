"""The rules: what each form op and timer does to a session."""
