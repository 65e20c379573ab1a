package cli

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// prepareRoot sets the root command up for the name that the program was run under. kubectl and oc run a
// plugin as kubectl-muster or oc-muster, and complete its arguments by running kubectl_complete-muster.
func prepareRoot(root *cobra.Command, program string, args []string) {
	switch name := strings.TrimSuffix(filepath.Base(program), ".exe"); name {
	case "kubectl-muster", "oc-muster":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: strings.Replace(name, "-", " ", 1)}
		rewordHelp(root)
	case "kubectl_complete-muster", "oc_complete-muster":
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(args)
}

func rewordHelp(cmd *cobra.Command) {
	cmd.Long, cmd.Example = asInvoked(cmd, cmd.Long), asInvoked(cmd, cmd.Example)
	for _, sub := range cmd.Commands() {
		rewordHelp(sub)
	}
}

// musterCommand matches the program's name where a command line starts.
var musterCommand = regexp.MustCompile("(?m)(^ *|`|\\| )muster ")

// asInvoked rewrites the commands in a text as this user would type them, such as "kubectl muster get".
func asInvoked(cmd *cobra.Command, text string) string {
	return musterCommand.ReplaceAllString(text, "${1}"+cmd.Root().DisplayName()+" ")
}
