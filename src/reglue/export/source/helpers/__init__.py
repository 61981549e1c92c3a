"""What torch lacks. These definitions are copied into the files that need them, so they import only torch."""
