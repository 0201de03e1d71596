"""What every running service is made of, whatever holds its journal."""
