package conformance

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
)

//go:embed report.html
var pageTemplate string

// WriteHTML writes the report as one page that needs no other file, and has no
// script.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"plain":   plain,
		"casesOf": r.casesOf,
		"withStatus": func(s Status) []Result {
			return slices.DeleteFunc(slices.Clone(r.Cases), func(c Result) bool { return c.Status != s })
		},
		"lacking": func(d Device) []string {
			return slices.DeleteFunc(Capabilities(), func(name string) bool { return slices.Contains(d.Capabilities, name) })
		},
		"seconds":     func(s float64) string { return timeSpan(s * 1e9) },
		"nanoseconds": timeSpan,
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	return page.Execute(w, r)
}

// timeSpan spells nanoseconds in the unit that suits them.
func timeSpan(ns float64) string {
	units := []string{"ns", "µs", "ms", "s"}
	for ns >= 1000 && len(units) > 1 {
		ns, units = ns/1000, units[1:]
	}
	return fmt.Sprintf("%.1f\u00a0%s", ns, units[0])
}
