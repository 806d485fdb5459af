package schema

import "fmt"

// Dates and times.
const (
	year     = `(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])`
	leapYear = `(?:\d\d(?:0[48]|[2468][048]|[13579][26])|(?:0[48]|[2468][048]|[13579][26])00)`
	monthDay = `(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])` + // up to the 28th in any month
		`|(?:0[13-9]|1[0-2])-(?:29|30)` + // in all but February
		`|(?:0[13578]|1[02])-31)`
	date = `(?:` + year + `-` + monthDay + `|` + leapYear + `-02-29)`

	hourMinute = `(?:[01]\d|2[0-3]):[0-5]\d`
	timeOfDay  = hourMinute + `:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-]` + hourMinute + `)`

	calendarSpan = `(?:\d{1,9}Y(?:\d{1,9}M(?:\d{1,9}D)?)?|\d{1,9}M(?:\d{1,9}D)?|\d{1,9}D)`
	clockSpan    = `T(?:\d{1,9}H(?:\d{1,9}M(?:\d{1,9}S)?)?|\d{1,9}M(?:\d{1,9}S)?|\d{1,9}S)`
	duration     = `P(?:` + calendarSpan + `(?:` + clockSpan + `)?|` + clockSpan + `|\d{1,9}W)`
)

// Addresses and identifiers.
const (
	label    = `[a-zA-Z0-9]+(?:-[a-zA-Z0-9]+)*`
	hostname = label + `(?:\.` + label + `)*`
	email    = `[\w%+-]+(?:\.[\w%+-]+)*@` + hostname + `\.[a-zA-Z]{2,}`
	octet    = `(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`

	uriText      = `(?:[\w.~!$&'()*+,;=:@/?-]|%[[:xdigit:]]{2})*`
	uriOrigin    = `[a-z][a-z0-9+.-]*://` + hostname + `(?::\d{1,4})?`
	uri          = uriOrigin + `(?:[/?]` + uriText + `)?(?:#` + uriText + `)?`
	uriReference = uri + `|/\w` + uriText

	uuid  = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{4}-[[:xdigit:]]{12}`
	uuid4 = `[[:xdigit:]]{8}-[[:xdigit:]]{4}-4[[:xdigit:]]{3}-[89abAB][[:xdigit:]]{3}-[[:xdigit:]]{12}`
)

// formats holds the usual spellings of the standard's formats; an empty one is
// refused. Other names, such as "int32" or "password", are annotations.
var formats = map[string]string{
	"date":          date,
	"time":          timeOfDay,
	"date-time":     date + "T" + timeOfDay,
	"duration":      duration,
	"email":         email,
	"idn-email":     email,
	"hostname":      hostname,
	"idn-hostname":  hostname,
	"ipv4":          octet + `(?:\.` + octet + `){3}`,
	"ipv6":          `[[:xdigit:]]{1,4}(?::[[:xdigit:]]{1,4}){7}`,
	"uri":           uri,
	"iri":           uri,
	"uri-reference": uriReference,
	"iri-reference": uriReference,
	"uuid":          uuid,
	"uuid4":         uuid4,
	"json-pointer":  `(?:/(?:[^/~]|~[01])*)*`,

	"regex": "", "uri-template": "", "relative-json-pointer": "",
}

// format returns the pattern of a format, or nil if it has none.
func (c *Compiler) format(name *node) *pattern {
	source, standard := formats[name.Text()]
	if !standard {
		return nil
	}
	if source == "" {
		c.refuse(name, fmt.Sprintf("is not supported with the value %q", name.Text()))
	}
	return c.compilePattern(name, anchored(source))
}
