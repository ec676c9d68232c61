package fabric

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Keys are the secrets of a subnet. No error of this file shows one, or any
// other text that it has read.
type Keys struct{ M, SM, V uint64 }

func (k *Keys) byName() map[string]*uint64 {
	return map[string]*uint64{"m_key": &k.M, "sm_key": &k.SM, "v_key": &k.V}
}

// ParseKeys reads lines such as "m_key = 0x1234". The names are m_key, sm_key
// and v_key, or those of their environment variables.
func ParseKeys(text string) (Keys, error) {
	var keys Keys
	fields, seen := keys.byName(), map[string]bool{}
	for number, line := range lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '=' || r == ':' })
		if len(words) > 0 && words[0] == "export" {
			words = words[1:]
		}
		if len(words) == 0 {
			continue
		}
		name := strings.TrimPrefix(strings.ToLower(words[0]), "verbena_")
		var err error
		switch {
		case len(words) != 2 || fields[name] == nil:
			err = errors.New("expected m_key, sm_key or v_key, and then a number")
		case seen[name]:
			err = fmt.Errorf("%s is given twice", name)
		default:
			seen[name] = true
			*fields[name], err = parseKey(words[1])
		}
		if err != nil {
			return Keys{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(seen) == 0 {
		return Keys{}, errors.New("the file has no key; write a line such as: m_key = 0x1234")
	}
	return keys, nil
}

// KeysFromEnv reads $VERBENA_M_KEY, $VERBENA_SM_KEY and $VERBENA_V_KEY.
func KeysFromEnv(getenv func(string) string) (Keys, error) {
	var keys Keys
	for name, key := range keys.byName() {
		variable := "VERBENA_" + strings.ToUpper(name)
		if text := strings.TrimSpace(getenv(variable)); text != "" {
			var err error
			if *key, err = parseKey(text); err != nil {
				return Keys{}, fmt.Errorf("$%s: %w", variable, err)
			}
		}
	}
	return keys, nil
}

func parseKey(text string) (uint64, error) {
	digits, hex := strings.CutPrefix(strings.ToLower(strings.Trim(text, `"'`)), "0x")
	base := 10
	if hex {
		base = 16
	}
	key, err := strconv.ParseUint(digits, base, 64)
	// With zeros in front, it is octal to C and hexadecimal to its writer.
	if err != nil || !hex && key != 0 && digits[0] == '0' {
		return 0, errors.New("a key is a number of 64 bits: hexadecimal after 0x, or decimal with no zero in front")
	}
	return key, nil
}
