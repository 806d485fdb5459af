package chat

import (
	"errors"
	"reflect"
	"unicode/utf8"
)

var errNotUTF8 = errors.New("its text is not UTF-8")

// isUTF8 reports whether every string that encoding/json would find in a value is UTF-8. On the way to the
// prompt, any other byte would silently become U+FFFD. The value must not contain itself.
func isUTF8(value any) bool { return holdsUTF8(reflect.ValueOf(value)) }

func holdsUTF8(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.String:
		return utf8.ValidString(value.String())
	case reflect.Pointer, reflect.Interface:
		return holdsUTF8(value.Elem())
	case reflect.Slice, reflect.Array:
		if value.Type().Elem().Kind() == reflect.Uint8 {
			return true // Bytes are not text, and raw JSON is checked when it is parsed.
		}
		for i := range value.Len() {
			if !holdsUTF8(value.Index(i)) {
				return false
			}
		}
	case reflect.Map:
		for key, element := range value.Seq2() {
			if !holdsUTF8(key) || !holdsUTF8(element) {
				return false
			}
		}
	case reflect.Struct:
		for field, content := range value.Fields() {
			marshalled := field.IsExported() && field.Tag.Get("json") != "-"
			if marshalled && !holdsUTF8(content) {
				return false
			}
		}
	}
	return true
}
