package webui

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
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

func TestCodeIsWholeWhenTimeIsUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Contains(t, Markdown(ctx, "```go\nif a < b {}\n```"), "<code>if a &lt; b {}\n</code>")
}

func TestNoTextMakesMarkupThatRunsOrLoads(t *testing.T) {
	pieces := []string{
		"<", ">", "\"", "'", "&", "&#106;", "\\", "\n", "\n\n", " ", "`", "```", "```html\n", "|", "|-|\n", "*",
		"[", "]", "![", "](", ")", "]: ", "img src=x onerror=f", "script", "javascript:", "https://a.b/", "a@b.c",
	}
	const harmless = `^</?(p|br|hr|h\d|em|strong|del|blockquote|ul|ol|li|table|thead|tbody|tr|th|td|pre|code|span|a)` +
		`( (class|title|target|rel|align|start|data-language)="[^"<>]*"| href="(https?|mailto):[^"<>]*")*>$`
	tags := regexp.MustCompile(`<[^>]*>?`)
	allowed := regexp.MustCompile(harmless)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 30).Draw(t, "pieces"), "")
		for _, tag := range tags.FindAllString(Markdown(context.Background(), text), -1) {
			assert.Regexp(t, allowed, tag)
		}
	})
}
