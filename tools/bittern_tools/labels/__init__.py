"""What people have labelled, in any of the forms in which they keep it."""
