package main

import "context"

// resolveModel turns a MODEL argument into the path of a GGUF file.
func resolveModel(_ context.Context, name string) (string, error) { return name, nil }
