"""Import paths and private names that programs, libraries and pickles rely on."""
