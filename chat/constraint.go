package chat

import (
	"slices"

	"prism/chat/internal/toolcall"
	"prism/model"
	"prism/sample"
	"prism/tokenize"
)

// grammar returns the form that the answer must have, tool calls included, or nil if it is free.
func (f *format) grammar(o Options) (*sample.Grammar, error) {
	tools := o.callable()
	anyStrict := slices.ContainsFunc(tools, func(tool toolcall.Tool) bool { return tool.Strict })
	bindsCalls := o.ToolChoice.forced() || anyStrict || o.Grammar != nil
	if len(tools) == 0 || !bindsCalls {
		return o.Grammar, nil
	}
	calls, err := toolcall.Grammar(f.dialect, tools, f.tokenizer.Lookup)
	if err != nil {
		return nil, err
	}
	if o.ToolChoice.forced() {
		return calls, nil
	}
	if o.Grammar != nil {
		return sample.Choice(o.Grammar, calls), nil
	}
	// A grammar's characters never match a special token, so the prose ends where the first call opens.
	prose, err := sample.GBNF("root ::= .*")
	if err != nil {
		return nil, err
	}
	return sample.Sequence(prose, sample.Repeat(calls, 0, 1)), nil
}

// checkEnding refuses options that would end a reply, or not end it, against its grammar.
func checkEnding(r model.Request, tokenizer *tokenize.Tokenizer) error {
	constrained := r.Sampling.Grammar != nil
	if constrained && r.IgnoreEnd {
		return invalid("a reply under a grammar, a schema or a strict tool cannot ignore its end")
	}
	for _, token := range r.StopTokens {
		if token < 0 || int(token) >= tokenizer.Size() {
			return invalid("stop token %d is outside the vocabulary of %d", token, tokenizer.Size())
		}
		// The model's own end tokens are safe: a grammar allows them only where its text is complete.
		if constrained && !tokenizer.IsEnd(token) {
			return invalid("stop token %d could cut short a reply under a grammar or a schema", token)
		}
	}
	return nil
}
