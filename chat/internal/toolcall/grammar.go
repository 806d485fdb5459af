package toolcall

import (
	"errors"
	"fmt"

	"prism/sample"
)

// Grammar matches one or more calls to the tools. lookup finds a marker's token, if the vocabulary has one.
func Grammar(dialect Dialect, tools []Tool, lookup func(string) (int32, bool)) (*sample.Grammar, error) {
	var schemas Schemas
	var bodies []*sample.Grammar
	for _, tool := range tools {
		body, err := dialect.Grammar(tool, &schemas)
		if err != nil {
			return nil, fmt.Errorf("tool %.40q: %w", tool.Name, err)
		}
		bodies = append(bodies, body)
	}
	marker := func(spelling string) *sample.Grammar {
		if id, ok := lookup(spelling); ok {
			return sample.Token(id)
		}
		return sample.Text(spelling)
	}
	opening, closing := dialect.Markers()
	call := sample.Sequence(marker(opening), sample.Choice(bodies...), marker(closing))
	return sample.Sequence(call, anyNumberOf(sample.Text("\n"), call)), nil
}

func anyNumberOf(parts ...*sample.Grammar) *sample.Grammar {
	return sample.Repeat(sample.Sequence(parts...), 0, -1)
}

// maxRestarts bounds the work on one request's schemas, since each restart renews their size budget.
const maxRestarts = 32

// Schemas makes grammars for the arguments of one request's tools, within one size budget.
type Schemas struct {
	compiler sample.Schemas
	restarts int
}

// part returns the grammar of the JSON that fits the part of a tool's schema at a JSON pointer.
func (s *Schemas) part(tool Tool, pointer string) (*sample.Grammar, error) {
	if len(tool.Parameters) == 0 {
		return sample.Text("{}"), nil
	}
	grammar, err := s.compiler.Part(tool.Parameters, pointer)
	// An error is final for the compiler, but must not leave the other tools unconstrained.
	if _, ok := errors.AsType[*sample.KeywordError](err); ok && s.restarts < maxRestarts {
		s.compiler = sample.Schemas{}
		s.restarts++
	}
	return grammar, err
}
