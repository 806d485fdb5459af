package schema

import (
	"fmt"
	"slices"

	"prism/sample/internal/grammar"
)

var (
	quoteMark = grammar.Text(`"`)
	backslash = grammar.Text(`\`)
	mustQuote = []grammar.Range{{Lo: 0, Hi: 0x1F}, {Lo: '"', Hi: '"'}, {Lo: '\\', Hi: '\\'}}

	hex       = grammar.OneOf("0123456789abcdefABCDEF")
	surrogate = grammar.OneOf("dD")
	// character is one code point: a surrogate comes only as half of a pair.
	character = grammar.Choice(
		grammar.Class(grammar.Complement(mustQuote...)...),
		grammar.Sequence(backslash, grammar.Choice(
			grammar.OneOf(`"\/bfnrt`),
			grammar.Sequence(grammar.Text("u"), grammar.OneOf("0123456789abcefABCEF"), hex, hex, hex),
			grammar.Sequence(grammar.Text("u"), surrogate, grammar.ByteRange('0', '7'), hex, hex),
			grammar.Sequence(grammar.Text("u"), surrogate, grammar.OneOf("89abAB"), hex, hex,
				grammar.Text(`\u`), surrogate, grammar.OneOf("cdefCDEF"), hex, hex),
		)),
	)
	restOfString = grammar.Sequence(grammar.Repeat(character, 0, grammar.Unbounded), quoteMark)
)

// class matches one of the given code points inside a string, in its shortest
// spelling. It leaves out the control characters that have no short escape.
func (c *Compiler) class(ranges []grammar.Range) *grammar.Expr {
	key := fmt.Sprint(ranges)
	if c.classes[key] == nil && c.spend(32*len(ranges)) {
		var escapes []byte
		for i, quoted := range "\"\\\b\f\n\r\t" {
			if slices.ContainsFunc(ranges, func(r grammar.Range) bool { return r.Lo <= quoted && quoted <= r.Hi }) {
				escapes = append(escapes, `"\bfnrt`[i])
			}
		}
		c.classes[key] = grammar.Choice(
			grammar.Class(grammar.Without(ranges, mustQuote...)...),
			grammar.Sequence(backslash, grammar.OneOf(string(escapes))),
		)
	}
	c.spend(len(ranges))
	return c.classes[key]
}

func (c *Compiler) string(all conjunction) *grammar.Expr {
	least, most := all.limits("Length")
	key := fmt.Sprint(least, most)
	for _, value := range append(all.values("pattern"), all.values("format")...) {
		if c.spend(len(value.text) + len(key)/16) {
			key += value.key + quote(value.text)
		}
	}
	if c.strings[key] == nil {
		c.strings[key] = grammar.Sequence(quoteMark, c.restOfLimitedString(c.patterns(all), least, most))
	}
	return c.strings[key]
}

func (c *Compiler) restOfLimitedString(patterns []*pattern, least, most int) *grammar.Expr {
	if len(patterns) > maxPatterns {
		c.refuse(patterns[maxPatterns].keyword, "is one too many for the same value")
	}
	if len(patterns) == 0 || c.err != nil {
		return grammar.Sequence(grammar.Repeat(character, least, most), quoteMark)
	}
	// Each length costs a copy of the patterns, and pydantic's URLs allow 2083.
	const longestFormatted = 512
	if most != noLimit && patterns[len(patterns)-1].keyword.key == "format" {
		most = min(most, max(least, longestFormatted))
	}
	return c.restOfMatch(patterns, least, most, spelling{oneOf: c.class, closer: quoteMark})
}

const (
	year     = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	leapYear = `(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)`
	date     = `(?:` + year + `-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)|` +
		leapYear + `-02-29)`
	hourMinute = `(?:[01]\d|2[0-3]):[0-5]\d`
	timeOfDay  = hourMinute + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + hourMinute + `)`
	clockSpan  = `T(?:\d{1,9}H(?:\d{1,9}M(?:\d{1,9}S)?)?|\d{1,9}M(?:\d{1,9}S)?|\d{1,9}S)`
	duration   = `P(?:(?:\d{1,9}Y(?:\d{1,9}M(?:\d{1,9}D)?)?|\d{1,9}M(?:\d{1,9}D)?|\d{1,9}D)(?:` + clockSpan + `)?|` +
		clockSpan + `|\d{1,9}W)`
	label    = `[a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*`
	hostname = label + `(?:\.` + label + `)*`
	email    = `[\w%+-]+(?:\.[\w%+-]+)*@` + hostname + `\.[a-zA-Z]{2,}`
	octet    = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	uriText  = `(?:[\w.~!$&'()*+,;=:@/?-]|%[[:xdigit:]]{2})*`
	uri      = `[a-z][a-z0-9+.-]*://` + hostname + `(?::\d{1,4})?(?:[/?]` + uriText + `)?(?:#` + uriText + `)?`
	uuid     = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{12}`
	uuid4    = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-4[[:xdigit:]]{3}-[89abAB][[:xdigit:]]{3}-[[:xdigit:]]{12}`
)

// formats holds the usual spellings of the standard's formats; an empty one is
// refused. Other names, such as "int32" or "password", are annotations.
var formats = map[string]string{
	"date": date, "time": timeOfDay, "date-time": date + "T" + timeOfDay, "duration": duration,
	"email": email, "idn-email": email, "hostname": hostname, "idn-hostname": hostname,
	"ipv4": octet + `(?:\.` + octet + `){3}`, "ipv6": `[[:xdigit:]]{1,4}(?::[[:xdigit:]]{1,4}){7}`,
	"uri": uri, "iri": uri, "uri-reference": uri + `|/\w` + uriText, "iri-reference": uri + `|/\w` + uriText,
	"uuid": uuid, "uuid4": uuid4, "json-pointer": `(?:/(?:[^/~]|~[01])*)*`,
	"regex": "", "uri-template": "", "relative-json-pointer": "",
}

func (c *Compiler) format(name *node) *pattern {
	source, standard := formats[name.text]
	if !standard {
		return nil
	}
	if source == "" {
		c.refuse(name, fmt.Sprintf("is not supported with the value %q", name.text))
	}
	return c.compilePattern(name, "^(?:"+source+")$")
}
