package webui

import (
	"context"
	"html"
	"net/url"
	"slices"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	markup "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

// Markdown returns HTML for a model's text. Whatever the text says, the result runs and loads nothing: HTML
// stays text, and an image becomes a link. Once ctx has ended, code is no longer highlighted.
func Markdown(ctx context.Context, text string) string {
	if isCostly(text) {
		return asPlainText(text)
	}
	converter := goldmark.New(
		goldmark.WithParser(parserWithoutHTML()),
		goldmark.WithExtensions(
			// The page's policy forbids the style attribute that would be used otherwise.
			extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
			extension.Strikethrough,
			extension.Linkify,
			extension.TaskList,
		),
		goldmark.WithRendererOptions(
			markup.WithHardWraps(),
			renderer.WithNodeRenderers(util.Prioritized(safeNodes{ctx}, 0)),
		),
	)
	const shortTextRoom = 4096
	out := boundedBuffer{limit: maxGrowth*len(text) + shortTextRoom}
	if err := converter.Convert([]byte(text), &out); err != nil {
		return asPlainText(text)
	}
	return out.written.String()
}

func asPlainText(text string) string { return `<p class="plain">` + html.EscapeString(text) + "</p>" }

// goldmark would drop HTML from the text. A parser that does not know it leaves it as words.
func parserWithoutHTML() parser.Parser {
	readsHTML := func(p util.PrioritizedValue) bool {
		return p.Value == parser.NewHTMLBlockParser() || p.Value == parser.NewRawHTMLParser()
	}
	return parser.NewParser(
		parser.WithBlockParsers(slices.DeleteFunc(parser.DefaultBlockParsers(), readsHTML)...),
		parser.WithInlineParsers(slices.DeleteFunc(parser.DefaultInlineParsers(), readsHTML)...),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
	)
}

// safeNodes renders the nodes that could reach outside the page, and code.
type safeNodes struct{ ctx context.Context }

func (n safeNodes) RegisterFuncs(register renderer.NodeRendererFuncRegisterer) {
	register.Register(ast.KindLink, renderLink)
	register.Register(ast.KindImage, renderLink)
	register.Register(ast.KindAutoLink, renderAutoLink)
	register.Register(ast.KindFencedCodeBlock, n.renderCode)
	register.Register(ast.KindCodeBlock, n.renderCode)
}

func renderLink(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	if !entering {
		_, err := w.WriteString("</a>")
		return ast.WalkContinue, err
	}
	var destination []byte
	switch node := node.(type) {
	case *ast.Link:
		destination = node.Destination
	case *ast.Image:
		destination = node.Destination
	}
	start := linkStart(string(util.URLEscape(destination, true)))
	if !node.HasChildren() {
		start += html.EscapeString(string(destination))
	}
	_, err := w.WriteString(start)
	return ast.WalkContinue, err
}

func renderAutoLink(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
	link, isLink := node.(*ast.AutoLink)
	if !entering || !isLink {
		return ast.WalkContinue, nil
	}
	destination := string(link.URL(source))
	if link.AutoLinkType == ast.AutoLinkEmail {
		destination = "mailto:" + destination
	}
	_, err := w.WriteString(linkStart(destination) + html.EscapeString(string(link.Label(source))) + "</a>")
	return ast.WalkContinue, err
}

// linkStart opens a link. One that leads to anything but a web page or a mail address leads nowhere.
func linkStart(destination string) string {
	escaped := html.EscapeString(destination)
	parsed, err := url.Parse(destination)
	if err != nil || !slices.Contains([]string{"http", "https", "mailto"}, parsed.Scheme) {
		return `<a title="` + escaped + `">`
	}
	return `<a href="` + escaped + `" title="` + escaped + `" target="_blank" rel="noopener noreferrer">`
}
