"""What a schema and a model make of a form's data: errors, progress, defaults and branches."""
