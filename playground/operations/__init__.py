"""What users ask for. Each operation is one request class, from which every front is made."""
