package prism

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"prism/internal/abi"
)

// ISA names a set of kernels. The zero value stands for [DefaultISA].
type ISA int

// The kernel sets, from slowest to fastest on each architecture.
const (
	Scalar     ISA = iota + 1 // portable C
	AVX2                      // with FMA and F16C
	AVXVNNI                   // 256-bit VNNI: Intel Core from the 12th generation
	AVX512VNNI                // AVX-512 VNNI without VBMI: Cascade Lake
	AVX512                    // with VNNI and VBMI: the table-lookup products
	NEON                      // with the dot-product extension
	I8MM                      // NEON with 8-bit matrix products: Neoverse V1, Apple M2 and later

	lastISA = I8MM
)

var isaNames = []string{"scalar", "avx2", "avxvnni", "avx512vnni", "avx512", "neon", "i8mm"}

// ISAs lists every kernel set, of any architecture.
func ISAs() []ISA {
	var all []ISA
	for isa := Scalar; isa <= lastISA; isa++ {
		all = append(all, isa)
	}
	return all
}

// String returns the name that PRISM_ISA takes.
func (isa ISA) String() string {
	if isa < Scalar || isa > lastISA {
		return fmt.Sprintf("ISA(%d)", int(isa))
	}
	return isaNames[isa-Scalar]
}

// ParseISA is the inverse of [ISA.String], in any letter case.
func ParseISA(name string) (ISA, error) {
	index := slices.Index(isaNames, strings.ToLower(strings.TrimSpace(name)))
	if index < 0 {
		return 0, fmt.Errorf("unknown instruction set %q: use one of %s", name, strings.Join(isaNames, ", "))
	}
	return Scalar + ISA(index), nil
}

// SupportedISAs lists the kernel sets that this CPU can run, slowest first. PRISM_ISA does not affect it.
func SupportedISAs() ([]ISA, error) {
	if err := abi.Ready(); err != nil {
		return nil, err
	}
	var supported []ISA
	for _, isa := range ISAs() {
		if abi.Supports(int(isa)) {
			supported = append(supported, isa)
		}
	}
	return supported, nil
}

// DefaultISA returns the fastest kernel set that this CPU can run and that the environment variable
// PRISM_ISA allows.
func DefaultISA() (ISA, error) {
	supported, err := SupportedISAs()
	if err != nil {
		return 0, err
	}
	name := os.Getenv("PRISM_ISA")
	if name == "" {
		return fastestISA(supported, lastISA), nil
	}
	limit, err := ParseISA(name)
	if err != nil {
		return 0, fmt.Errorf("PRISM_ISA: %w", err)
	}
	return fastestISA(supported, limit), nil
}

// fastestISA returns the last of the supported kernel sets that does not come after the limit.
func fastestISA(supported []ISA, limit ISA) ISA {
	// Cascade Lake has VNNI only in its 512-bit form.
	if limit == AVXVNNI && !slices.Contains(supported, AVXVNNI) {
		limit = AVX512VNNI
	}
	fastest := Scalar
	for _, isa := range supported {
		if isa <= limit {
			fastest = isa
		}
	}
	return fastest
}

// resolve replaces the zero value with the default, and refuses kernels that would crash this CPU.
func (isa ISA) resolve() (ISA, error) {
	if isa == 0 {
		return DefaultISA()
	}
	if err := abi.Ready(); err != nil {
		return 0, err
	}
	if !abi.Supports(int(isa)) {
		return 0, fmt.Errorf("this CPU cannot run the %s kernels", isa)
	}
	return isa, nil
}
