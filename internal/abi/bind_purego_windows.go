//go:build !cgo

package abi

import (
	"fmt"

	"golang.org/x/sys/windows"
)

func libraryName() string { return "libprism.dll" }

func openLibrary(path string) (uintptr, error) {
	const trustedFolders = windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | windows.LOAD_LIBRARY_SEARCH_SYSTEM32
	library, err := windows.LoadLibraryEx(path, 0, trustedFolders)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return uintptr(library), nil
}

func findSymbol(library uintptr, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(library), name)
}
