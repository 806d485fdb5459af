package sample

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"prism/internal/jsonvalue"
)

func TestFormatsTakeEveryForm(t *testing.T) {
	label := strings.Repeat("a", 63)
	for name, c := range map[string]struct{ good, bad string }{
		"date-time": {
			`1985-04-12t23:20:50.1234567890123z 1990-12-31T15:59:60-08:00 1990-12-31T23:59:60Z`,
			`1990-12-31T22:59:60Z 1990-12-31T23:59:59 1990-12-31T24:00:00Z`,
		},
		"time": {
			`00:59:60+01:00 05:44:60+05:45 00:29:60-23:30 08:30:06-23:59`,
			`00:59:60-01:00 8:30:06Z`,
		},
		"duration": {`P12345678901D P1Y2M3DT4H5M6S P2W`, `P PT P1D2H`},
		"email": {
			`o'neil+x@localhost "a@b"@x--y.org a@[127.0.0.1] a@[IPv6:::1]`,
			`a..b@c.org .a@c.org a@-c.org a é@c.org`,
		},
		"idn-email": {`실례@실례.테스트`, `실례`},
		"hostname": {
			`xn--4gbwdl.xn--wgbh1c 1host ` + label + `.org`,
			`-a a- a_b a..b a` + label + ` ` + strings.Repeat(label+".", 4) + `org`,
		},
		"idn-hostname": {`bücher.example col·legi。cat 실례.테스트`, `-bücher a☃b`},
		"uri": {
			`file:///notes mailto:a@b.org http://u:p@[::1]:18080/a//b?c=/?#d urn:x:y HTTP://a_b x: tel:+1-2`,
			`/a //a/b http://a/%2 http://a:b/ http://a/é 1a:b http://a#b#c`,
		},
		"uri-reference": {`../a //h/p ?q #f a/b:c / http://a`, `1a:b a\b #a#b`},
		"iri":           {`http://ƒøø.ßår/?∂=π#π`, `/é`},
		"iri-reference": {`é/ü#π`, `é\ü`},
		"uri-template":  {`http://a/{b}/{+c,d*}{?e:12}`, `a/{b {} {a:0}`},
		"regex": {
			`([abc])+\s+$ ^(?<y>\d{4})-(?:a|b|)*?\k<y>\1$ [^\]a-z0-9_-][+--][\x00-\u{1F}] (?<!é)\p{Lu}\. ` +
				`((((((((a))))))))`,
			`^(abc] a) *a a** a{ a{,1} [a [z-a] [a-\d] \a \ (?P<a>b) ^* (?)`,
		},
		"relative-json-pointer": {`0 1/a~1b 2#`, `/a 01 1#/a`},
	} {
		g := mustSchema(t, fmt.Sprintf(`{"format": %q}`, name))
		for text := range strings.FieldsSeq(c.good) {
			assert.True(t, g.Matches(jsonvalue.Quote(text)), "%s should take %s", name, text)
		}
		for text := range strings.FieldsSeq(c.bad) {
			assert.False(t, g.Matches(jsonvalue.Quote(text)), "%s should not take %s", name, text)
		}
	}
}

func TestIPv6AgreesWithNetip(t *testing.T) {
	g := mustSchema(t, `{"format": "ipv6"}`)
	random := seeded(1)
	parts := []string{"1", "fFf0", "0", "ab", "1", "2", "3", "", "", "1.2.3.4", "12345"}
	for range 20000 {
		groups := make([]string, 2+random.IntN(8))
		for i := range groups {
			groups[i] = parts[random.IntN(len(parts))]
		}
		text := strings.Join(groups, ":")
		_, err := netip.ParseAddr(text)
		require.Equal(t, err == nil, g.Matches(`"`+text+`"`), text)
	}
}

func TestALengthLimitLeavesRoomToFinish(t *testing.T) {
	long := mustSchema(t, `{"format": "uri", "maxLength": 2083}`)
	uri := func(length int) string { return `"a:` + strings.Repeat("b", length-2) + `"` }
	requireLanguage(t, long, []string{uri(2083)}, []string{uri(2084)})

	g := mustSchema(t, `{"pattern": "^a*-bcd$", "maxLength": 6}`)
	assert.Equal(t, len(`"aa`), acceptedBytes(g, `"aaa-bcd"`))
}
