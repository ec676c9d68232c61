package run

import (
	"fmt"
	"strings"
)

// formats write a variable as a line for each kind of reader.
var formats = map[string]func(Variable) string{
	// $GITHUB_ENV and the --env-file of containers take the value as it stands.
	"plain": func(v Variable) string { return v.Name + "=" + v.Value },
	"sh": func(v Variable) string {
		return "export " + v.Name + "='" + strings.ReplaceAll(v.Value, "'", `'\''`) + "'"
	},
	"dockerfile": func(v Variable) string {
		return "ENV " + v.Name + `="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(v.Value) + `"`
	},
}

// CheckFormat returns an error unless Format knows the format.
func CheckFormat(format string) error {
	if formats[format] == nil {
		return fmt.Errorf("there is no format %q; the formats are plain, sh and dockerfile", format)
	}
	return nil
}

// Format returns a line for each variable.
func Format(format string, variables []Variable) (string, error) {
	if err := CheckFormat(format); err != nil {
		return "", err
	}
	var text strings.Builder
	for _, v := range variables {
		if format != "sh" && strings.ContainsAny(v.Value, "\r\n") {
			return "", fmt.Errorf("$%s holds a line break, which only the format sh can express", v.Name)
		}
		text.WriteString(formats[format](v) + "\n")
	}
	return text.String(), nil
}
