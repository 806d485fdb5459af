package webui

import (
	"context"
	"html"
	"strings"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/util"
)

// classes are the few kinds of token that the page gives a colour.
var classes = map[chroma.TokenType]string{
	chroma.Keyword:         "keyword",
	chroma.NameTag:         "keyword",
	chroma.NameFunction:    "name",
	chroma.NameBuiltin:     "name",
	chroma.NameClass:       "name",
	chroma.NameAttribute:   "name",
	chroma.LiteralString:   "string",
	chroma.LiteralNumber:   "number",
	chroma.Comment:         "comment",
	chroma.GenericInserted: "string",
	chroma.GenericDeleted:  "keyword",
}

func (n safeNodes) renderCode(
	w util.BufWriter,
	source []byte,
	node ast.Node,
	entering bool,
) (ast.WalkStatus, error) {
	if !entering {
		return ast.WalkContinue, nil
	}
	language := ""
	if fenced, isFenced := node.(*ast.FencedCodeBlock); isFenced {
		language = string(fenced.Language(source))
	}
	code := highlight(n.ctx, language, string(node.Lines().Value(source)))
	_, err := w.WriteString(
		`<pre data-language="` + html.EscapeString(language) + `"><code>` + code + "</code></pre>\n",
	)
	return ast.WalkSkipChildren, err
}

// highlight returns code as HTML, without colours if the language is unknown or the time is up.
func highlight(ctx context.Context, language, code string) string {
	plain := html.EscapeString(code)
	if language == "" || ctx.Err() != nil {
		return plain
	}
	lexer := lexers.Get(language)
	if lexer == nil {
		return plain
	}
	// These options, unlike the default ones, leave line endings alone, so that copied code is the model's.
	next, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, code)
	if err != nil {
		return plain
	}
	var out strings.Builder
	for token := next(); token != chroma.EOF; token = next() {
		if ctx.Err() != nil {
			return plain
		}
		text := html.EscapeString(token.Value)
		if class := classOf(token.Type); class != "" {
			text = `<span class="` + class + `">` + text + "</span>"
		}
		out.WriteString(text)
	}
	return out.String()
}

func classOf(kind chroma.TokenType) string {
	for _, candidate := range []chroma.TokenType{kind, kind.SubCategory(), kind.Category()} {
		if class, found := classes[candidate]; found {
			return class
		}
	}
	return ""
}
