package termtext

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
)

// WriteJSON prints a value as JSON that is also safe on a terminal: package json
// lets C1 control codes and direction marks through, and here they are escaped.
func WriteJSON[T any](w io.Writer, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for _, r := range string(data) + "\n" {
		if r < unicode.MaxASCII || unicode.IsGraphic(r) {
			_, _ = out.WriteRune(r) // Flush reports an error
			continue
		}
		// Outside strings there is only ASCII, so this is within one.
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}
