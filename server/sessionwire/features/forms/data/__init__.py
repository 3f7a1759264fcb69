"""A form's data as plain JSON, with no schema: field names, empty values and row ids."""
