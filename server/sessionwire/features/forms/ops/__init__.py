"""The rules: what each form op, query and timer does to a session."""
