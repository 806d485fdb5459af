package chat

import (
	"slices"

	"prism/chat/internal/parse"
	"prism/chat/internal/toolcall"
	"prism/sample"
	"prism/tokenize"
)

// grammar returns the form that a reply must have, or nil if it is free.
func (f *format) grammar(p prompt, o Options) *sample.Grammar {
	answer := f.answerGrammar(p.tools, o)
	if answer == nil || p.start != parse.InReasoning || f.reasoning(p.start, 0) != nil {
		return answer
	}
	// Reasoning whose end has no token is text like any other, so the grammar has to let it pass.
	lineBreaks := sample.Repeat(sample.Text("\n"), 0, 2)
	return sample.Sequence(sample.TextUntil(parse.ThinkCloseText), lineBreaks, answer)
}

// answerGrammar covers all that follows the reasoning, tool calls included.
func (f *format) answerGrammar(support toolSupport, o Options) *sample.Grammar {
	dialect := support.dialect
	tools := o.callable()
	switch {
	case len(o.Tools) > 0 && o.ToolChoice.Never && o.Grammar == nil:
		return dialect.NoCalls()
	case len(tools) == 0:
		return o.Grammar
	case o.ToolChoice.forced():
		return dialect.Grammar(tools, f.tokenizer.Lookup)
	case o.Grammar != nil:
		return sample.Choice(o.Grammar, dialect.Grammar(tools, f.tokenizer.Lookup))
	case o.hasStrictTool() || !support.listed: // A model that was not trained for calls needs the help.
		return dialect.ProseThenCalls(tools, f.tokenizer.Lookup)
	}
	return nil
}

func (o Options) hasStrictTool() bool {
	return slices.ContainsFunc(o.callable(), func(tool toolcall.Tool) bool { return tool.Strict })
}

// checkEnding refuses options that would end a reply, or not end it, against a grammar that they ask for.
func checkEnding(o Options, tokenizer *tokenize.Tokenizer) error {
	constrained := o.Grammar != nil || o.ToolChoice.forced() || o.hasStrictTool()
	if constrained && o.IgnoreEnd {
		return invalid("a reply under a grammar, a schema or a strict tool cannot ignore its end")
	}
	for _, token := range o.StopTokens {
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
