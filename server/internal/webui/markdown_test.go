package webui

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"prism/internal/propertytest"
)

func TestMarkdown(t *testing.T) {
	for text, want := range map[string]string{
		"**bold**":                         "<strong>bold</strong>",
		"one\ntwo":                         "one<br>",
		"| a |\n|--:|\n| 1 |":              `<td align="right">1</td>`,
		"```go\nfunc f()\n```":             `<pre data-language="go"><code><span class="keyword">func</span>`,
		"```nonesuch\na < b":               "<code>a &lt; b",
		"    indented":                     "<code>indented",
		"<script>alert(1)</script>":        "&lt;script&gt;alert(1)&lt;/script&gt;",
		"a Vec<T> here":                    "a Vec&lt;T&gt; here",
		"![cat](https://example.com/c)":    `rel="noopener noreferrer">cat</a>`,
		"![](https://example.com/c)":       ">https://example.com/c</a>",
		"[x](javascript:alert(1))":         `<a title="javascript:alert(1)">x</a>`,
		"[x](/v1/models)":                  `<a title="/v1/models">x</a>`,
		"see https://example.com/?a=1&b=2": `href="https://example.com/?a=1&amp;b=2"`,
		strings.Repeat("> ", 5000) + "<i>": "&gt; &lt;i&gt;</p>",
	} {
		assert.Contains(t, Markdown(t.Context(), text), want, "%.40q", text)
	}
}

func TestCostlyTextsStayPlain(t *testing.T) {
	repeat := strings.Repeat
	for name, text := range map[string]string{
		"cells that are filled in": repeat("|a", 390) + "\n" + repeat("|-", 390) + "\n" + repeat("a\n", 1e5),
		"one address many times":   "[a]: http://a/" + repeat("b", 1e5) + "\n\n" + repeat("[a]\n\n", 2e4),
		"open code spans":          repeat("\\``\n", 6e4),
		"open emphasis":            repeat("_a\n", 4e4) + repeat("a*\n", 4e4),
		"lists within lists":       repeat("-\t", 1e5) + "a",
		"lists that stay open":     repeat("- ", 390) + "a" + repeat("\n", 2e5),
	} {
		assert.True(t, Markdown(t.Context(), text) == asPlainText(text), name)
	}
}

func TestLongRepliesAreNotCostly(t *testing.T) {
	code := "```python\n" + strings.Repeat("            my_list[i] = a * b | c\n", 1000) + "```\n\n"
	table := "| a | b |\n|---|---|\n" + strings.Repeat("| `x` | **y** |\n", 500) + "\n"
	prose := strings.Repeat("1. **Some** `words`, and [a link](https://example.com).\n\n", 2000)
	assert.False(t, isCostly(code+table+prose))
}

func TestCodeIsWholeWhenTimeIsUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Contains(t, Markdown(ctx, "```go\nif a < b {}\n```"), "<code>if a &lt; b {}\n</code>")
}

func TestNoTextMakesMarkupThatRunsOrLoads(t *testing.T) {
	pieces := []string{
		"<", ">", "\"", "'", "&", "&#106;", "\\", "\n", "\n\n", " ", "`", "```", "```html\n", "|",
		"|-|\n", "*", "[", "]", "![", "](", ")", "]: ", "img src=x onerror=f", "script",
		"javascript:", "https://a.b/", "a@b.c",
	}
	const harmless = `^</?(p|br|hr|h\d|em|strong|del|blockquote|ul|ol|li|` +
		`table|thead|tbody|tr|th|td|pre|code|span|a)` +
		`( (class|title|target|rel|align|start|data-language)="[^"<>]*"| href="(https?|mailto):[^"<>]*")*>$`
	tags := regexp.MustCompile(`<[^>]*>?`)
	allowed := regexp.MustCompile(harmless)
	propertytest.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 30).Draw(t, "pieces"), "")
		for _, tag := range tags.FindAllString(Markdown(context.Background(), text), -1) {
			assert.Regexp(t, allowed, tag)
		}
	})
}
