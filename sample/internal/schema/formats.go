package schema

import (
	"fmt"
	"strings"
)

// Dates and times, after RFC 3339.
const (
	leapYear = `(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:[02468][048]|[13579][26])00)`
	monthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])` + // up to the 28th in any month
		`|(?:0[13-9]|1[0-2])-(?:29|30)` + // in all but February
		`|(?:0[13578]|1[02])-31)`
	date = `(?:\d{4}-` + monthDay + `|` + leapYear + `-02-29)`

	hourMinute   = `(?:[01]\d|2[0-3]):[0-5]\d`
	partOfSecond = `(?:\.\d+)?`

	calendarSpan = `(?:\d+Y(?:\d+M(?:\d+D)?)?|\d+M(?:\d+D)?|\d+D)`
	clockSpan    = `T(?:\d+H(?:\d+M(?:\d+S)?)?|\d+M(?:\d+S)?|\d+S)`
	duration     = `P(?:` + calendarSpan + `(?:` + clockSpan + `)?|` + clockSpan + `|\d+W)`
)

// timeOfDay has the leap second, at 23:59 UTC, in every zone that is a multiple of 15 minutes away.
func timeOfDay() string {
	forms := []string{
		hourMinute + `:[0-5]\d` + partOfSecond + `(?:[Zz]|[+-]` + hourMinute + `)`,
		`23:59:60` + partOfSecond + `(?:[Zz]|[+-]00:00)`,
	}
	const day = 24 * 60
	clock := func(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60) }
	for ahead := 15; ahead < day; ahead += 15 {
		zones := `(?:\+` + clock(ahead) + `|-` + clock(day-ahead) + `)`
		forms = append(forms, clock(ahead-1)+`:60`+partOfSecond+zones)
	}
	return `(?:` + strings.Join(forms, "|") + `)`
}

// Hosts and mail, after RFC 1123, 4291 and 5321.
const (
	label    = `[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?`
	hostname = label + `(?:\.` + label + `)*`

	// The single characters are RFC 5892's exceptions and joiners, and RFC 3490's other full stops.
	idnStart    = `A-Z\p{Ll}\p{Lo}\p{Lm}\p{Nd}\x{375}\x{6FD}\x{6FE}\x{F0B}\x{3007}\x{30FB}`
	idnLater    = `\p{Mn}\p{Mc}\x{B7}\x{5F3}\x{5F4}\x{200C}\x{200D}`
	idnLabel    = `[` + idnStart + `](?:-*[` + idnStart + idnLater + `])*`
	idnHostname = idnLabel + `(?:[.\x{3002}\x{FF0E}\x{FF61}]` + idnLabel + `)*`

	octet = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(?:\.` + octet + `){3}`

	maxHostname = 253
	maxEmail    = 254

	beyondASCII = `\x{80}-\x{10FFFF}`
)

// ipv6 has eight groups, or fewer around a "::". The last two may be written as an IPv4 address.
func ipv6() string {
	const group = `[[:xdigit:]]{1,4}`
	beforeLastTwo := []string{`(?:` + group + `:){6}`}
	var short []string
	for before := range 8 {
		head := `::`
		if before > 0 {
			head = fmt.Sprintf(`(?:%s:){%d}:`, group, before)
		}
		if before <= 5 {
			beforeLastTwo = append(beforeLastTwo, fmt.Sprintf(`%s(?:%s:){0,%d}`, head, group, 5-before))
		}
		if before <= 6 {
			head += `(?:` + group + `)?`
		}
		short = append(short, head)
	}
	return `(?:(?:` + strings.Join(beforeLastTwo, "|") + `)(?:` + group + `:` + group + `|` + ipv4 + `)|` +
		strings.Join(short, "|") + `)`
}

// email takes the characters that a mailbox may have besides those of ASCII.
func email(others, host string) string {
	atom := "[\\w!#$%&'*+/=?^`{|}~" + others + "-]+"
	quoted := `"(?:[ !#-\[\]-~` + others + `]|\\[ -~])*"`
	return `(?:` + atom + `(?:\.` + atom + `)*|` + quoted + `)@` +
		`(?:` + host + `|\[(?:` + ipv4 + `|IPv6:` + ipv6() + `)\])`
}

// Identifiers, after RFC 3986, 3987, 6570 and 6901.
const (
	percent = `%[[:xdigit:]]{2}`
	// iriCharacters is those of RFC 3987, and the noncharacters at the ends of the higher planes.
	iriCharacters = `\x{A0}-\x{D7FF}\x{F900}-\x{FDCF}\x{FDF0}-\x{FFEF}\x{10000}-\x{EFFFD}`
	privateUse    = `\x{E000}-\x{F8FF}\x{F0000}-\x{FFFFD}\x{100000}-\x{10FFFD}`

	variablePart = `(?:\w|` + percent + `)+`
	variable     = variablePart + `(?:\.` + variablePart + `)*(?::[1-9]\d{0,3}|\*)?`
	uriTemplate  = `(?:[!#$&-;=?-\[\]_a-z~` + iriCharacters + privateUse + `]|` + percent +
		`|\{[+#./;?&]?` + variable + `(?:,` + variable + `)*\})*`

	jsonPointer = `(?:/(?:[^/~]|~[01])*)*`

	uuid  = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{12}`
	uuid4 = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-4[[:xdigit:]]{3}-[89abAB][[:xdigit:]]{3}-[[:xdigit:]]{12}`
)

// uriSyntax says which of the four kinds of identifier is meant.
type uriSyntax struct{ international, mayBeRelative bool }

func (s uriSyntax) pattern() string {
	var others, inQuery string
	if s.international {
		others = iriCharacters
		inQuery = privateUse
	}
	character := func(more string) string {
		return `(?:[\w.~!$&'()*+,;=` + others + more + `-]|` + percent + `)`
	}
	literal := `\[(?:` + ipv6() + `|[vV][[:xdigit:]]+\.[\w.~!$&'()*+,;=:-]+)\]`
	authority := `(?:` + character(":") + `*@)?(?:` + literal + `|` + character("") + `*)(?::\d*)?`
	segments := `(?:/` + character(":@/") + `*)?`
	rootless := character(":@") + character(":@/") + `*`
	scheme := `[a-zA-Z][a-zA-Z0-9+.-]*:`

	rooted := `(?://` + authority + segments + `|/(?:` + rootless + `)?|)`
	start := scheme + `(?:` + rooted + `|` + rootless + `)`
	if s.mayBeRelative { // a first segment with a colon would be read as a scheme
		start = `(?:(?:` + scheme + `)?` + rooted + `|` + scheme + rootless + `|` + character("@") + `+` +
			segments + `)`
	}
	return start + `(?:\?` + character(":@/?"+inQuery) + `*)?(?:#` + character(":@/?") + `*)?`
}

// format is the strings of one of the standard's formats.
type format struct {
	source    string
	maxLength int // 0 for none
}

// formats holds the standard's formats. Other names, such as "int32" or "password", are annotations.
var formats = map[string]format{
	"date":                  {source: date},
	"time":                  {source: timeOfDay()},
	"date-time":             {source: date + "[Tt]" + timeOfDay()},
	"duration":              {source: duration},
	"email":                 {source: email("", hostname), maxLength: maxEmail},
	"idn-email":             {source: email(beyondASCII, idnHostname), maxLength: maxEmail},
	"hostname":              {source: hostname, maxLength: maxHostname},
	"idn-hostname":          {source: idnHostname, maxLength: maxHostname},
	"ipv4":                  {source: ipv4},
	"ipv6":                  {source: ipv6()},
	"uri":                   {source: uriSyntax{}.pattern()},
	"iri":                   {source: uriSyntax{international: true}.pattern()},
	"uri-reference":         {source: uriSyntax{mayBeRelative: true}.pattern()},
	"iri-reference":         {source: uriSyntax{international: true, mayBeRelative: true}.pattern()},
	"uri-template":          {source: uriTemplate},
	"uuid":                  {source: uuid},
	"uuid4":                 {source: uuid4},
	"json-pointer":          {source: jsonPointer},
	"relative-json-pointer": {source: `(?:0|[1-9]\d*)(?:#|` + jsonPointer + `)`},
	"regex":                 {source: regexSyntax()},
}

// format returns the pattern of a format, or nil if it has none.
func (c *Compiler) format(name string) *pattern {
	f, standard := formats[name]
	if !standard {
		return nil
	}
	return c.plainPattern(anchored(f.source))
}
