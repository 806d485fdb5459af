package toolcall

import (
	"regexp"
	"slices"
	"strings"

	"prism/internal/jsonvalue"
)

// The words of the probe occur in no template.
const (
	firstName   = "probe_first"
	secondName  = "probe_second"
	firstKey    = "probe_a"
	firstValue  = "probe_one"
	secondKey   = "probe_b"
	secondValue = "7531" // a number, since some templates tag those otherwise than strings
	// ProbeID is the id to give the first of ProbeCalls. Mistral's templates demand nine characters.
	ProbeID = "probeid01"

	probeArguments = `{"` + firstKey + `": "` + firstValue + `", "` + secondKey + `": ` + secondValue + `}`
	probeSchema    = `{"type": "object", "properties": {` +
		`"` + firstKey + `": {"type": "string", "description": "One."}, ` +
		`"` + secondKey + `": {"type": "integer", "description": "Two."}}, "required": []}`
)

// ProbeTools and ProbeCalls are what a template is given to show its dialect.
var (
	ProbeTools = []Tool{
		{Name: firstName, Parameters: []byte(probeSchema)},
		{Name: secondName, Parameters: []byte(probeSchema)},
	}
	ProbeCalls = []Call{
		{Name: firstName, Arguments: probeArguments},
		{Name: secondName, Arguments: probeArguments},
	}
)

// maxProbeBytes is far more than any syntax takes for the probe.
const maxProbeBytes = 2048

// Learn returns the dialect in which a template wrote ProbeCalls, or only the first of them, or nil if it
// fits none of the forms. A dialect counts only if it reads the same calls back.
func Learn(text string) *Dialect {
	if len(text) > maxProbeBytes {
		return nil
	}
	text = strings.Trim(text, Blanks)
	calls := ProbeCalls
	if !strings.Contains(text, secondName) {
		calls = calls[:1]
	}
	for _, common := range []*Dialect{Hermes, XML, Llama3} {
		if withoutBlanks(common.Write(calls)) == withoutBlanks(text) && common.keepsValuesOf(text) {
			return common
		}
	}
	for _, learn := range []func(string) *Dialect{learnObject, learnNamed, learnTagged} {
		if d := learn(text); d != nil && d.readsBack(text, calls) {
			d.Single = len(calls) == 1
			return d
		}
	}
	return nil
}

func withoutBlanks(text string) string { return strings.Join(strings.Fields(text), "") }

// keepsValuesOf reports whether the blanks around a bare value, which are part of the syntax, are the same.
func (d *Dialect) keepsValuesOf(text string) bool {
	_, isTagged := d.form.(taggedForm)
	return !isTagged || strings.Contains(text, "\n"+firstValue+"\n")
}

func (d *Dialect) readsBack(text string, want []Call) bool {
	var got []Call
	for strings.HasPrefix(text, d.Open) {
		calls, rest := d.Read(text, ProbeTools, AtMarker)
		if len(calls) == 0 {
			return false
		}
		got = append(got, calls...)
		text = strings.TrimLeft(rest, Blanks)
	}
	return text == "" && slices.EqualFunc(got, want, func(a, b Call) bool {
		arguments, _ := jsonvalue.Parse([]byte(a.Arguments))
		return a.Name == b.Name && arguments.String() == b.Arguments
	})
}

// The probe in each form, with a group for each stretch of syntax. The second call may be missing.
var (
	objectProbe = probePattern(
		`(?P<head>[^{]*)\{[^{]*"(?P<nameKey>\w+)": ?"`, firstName, `"[^{]*"(?P<argumentsKey>\w+)": ?`,
		anyProbeObject, `[^{}]*\}`,
		`(?:(?P<between>[^{]*)\{[^{]*`, anyProbeObject, `[^{}]*\})?`,
	)
	namedProbe = probePattern(
		`(?P<head>.*?)`, firstName, `(?:(?P<beforeID>.+?)`, ProbeID, `)?(?P<beforeArguments>.*?)`,
		anyProbeObject,
		`(?:(?P<between>.*?)`, secondName, `.*?`, anyProbeObject, `)?`,
	)
	taggedProbe = probePattern(
		`(?P<head>.*?)`, firstName, `(?P<afterName>.*?)`,
		`(?P<beforeKey><[^<]*)`, firstKey, `(?P<afterKey>.*?)`, firstValue, `(?P<afterValue>\s*<.*?)`,
		`<[^<]*`, secondKey, `.*?`, secondValue,
		`(?:(?P<between>.*?)`, secondName, `.*`, secondValue, `)?`,
	)
)

const anyProbeObject = `\{\s*"` + firstKey + `[^{}]*\}`

func probePattern(parts ...string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^` + strings.Join(parts, "") + `(?P<tail>.*)$`)
}

// groups returns what a pattern's named groups match. It is empty if the text does not fit.
func groups(pattern *regexp.Regexp, text string) map[string]string {
	found := map[string]string{}
	for i, group := range pattern.FindStringSubmatch(text) {
		found[pattern.SubexpNames()[i]] = group
	}
	return found
}

func learnObject(text string) *Dialect {
	found := groups(objectProbe, text)
	f := objectForm{nameKey: found["nameKey"], argumentsKey: found["argumentsKey"]}
	return frame(found["head"], found["between"], found["tail"], f)
}

func learnNamed(text string) *Dialect {
	found := groups(namedProbe, text)
	head, opening := cutHead(found["head"])
	closing, tail := cutTail(found["tail"])
	return frame(head, inner(found["between"], closing, opening), tail, namedForm{
		opening:         opening,
		beforeID:        found["beforeID"],
		beforeArguments: found["beforeArguments"],
		closing:         closing,
	})
}

func learnTagged(text string) *Dialect {
	found := groups(taggedProbe, text)
	afterValue := found["afterValue"]
	head, opening := cutHead(found["head"])
	closing, tail := cutTail(strings.TrimPrefix(found["tail"], afterValue))
	return frame(head, inner(found["between"], afterValue+closing, opening), tail, taggedForm{
		opening:    opening,
		afterName:  found["afterName"],
		beforeKey:  found["beforeKey"],
		afterKey:   found["afterKey"],
		afterValue: afterValue,
		closing:    closing,
	})
}

// cutHead cuts what precedes the first name into the block's part and the part that each call repeats.
func cutHead(text string) (head, opening string) {
	_, rest := cutOpening(text)
	opening = strings.TrimLeft(rest, Blanks)
	return strings.TrimSuffix(text, opening), opening
}

// cutTail does the same for what follows the last arguments.
func cutTail(text string) (closing, tail string) {
	rest, _ := cutClosing(text)
	closing = strings.TrimRight(rest, Blanks)
	return closing, text[len(closing):]
}

func inner(text, prefix, suffix string) string {
	return strings.TrimSuffix(strings.TrimPrefix(text, prefix), suffix)
}

// frame returns the dialect of a form that stands between the given texts, or nil if there is no marker.
func frame(head, between, tail string, f form) *Dialect {
	d := &Dialect{between: between, form: f}
	d.Open, d.lead = cutOpening(head)
	d.trail, d.Close = cutClosing(tail)
	// Ordinary prose must not be taken for a marker.
	const minMarkerBytes = 4
	if len(d.Open) < minMarkerBytes {
		return nil
	}
	return d
}

// cutOpening cuts a text after the marker that starts it, which is a tag or else all that is visible.
func cutOpening(text string) (marker, rest string) {
	marker = strings.TrimRight(text, Blanks)
	if tag := tagPattern.FindString(text); tag != "" && strings.HasPrefix(text, tag) {
		marker = tag
	}
	return marker, text[len(marker):]
}

// cutClosing cuts a text before the tag that ends it, if one does.
func cutClosing(text string) (rest, marker string) {
	tags := tagPattern.FindAllString(text, -1)
	if len(tags) > 0 && strings.HasSuffix(text, tags[len(tags)-1]) {
		marker = tags[len(tags)-1]
	}
	return strings.TrimSuffix(text, marker), marker
}
