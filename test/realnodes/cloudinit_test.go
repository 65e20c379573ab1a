//go:build linux

package realnodes

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/muster/muster/internal/sandbox/cloudsim"
)

// A cloudConfig is the part of cloud-init's format that the stand-in knows. It refuses the rest.
type cloudConfig struct {
	WriteFiles []struct {
		Path    string `json:"path"`
		Content string `json:"content"`
		// Permissions has no effect, because a host's only user is root.
		Permissions string `json:"permissions"`
	} `json:"write_files"`
	RunCmd []string `json:"runcmd"`
}

// applyUserData stands in for cloud-init. It writes the user data's files to the disk of an instance that has not
// booted yet, and leaves its commands for /etc/rc. It asks no metadata service.
func applyUserData(d disk, instance cloudsim.Instance) error {
	text, err := renderTemplate(instance)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(text, "#cloud-config\n") {
		return errors.New("the user data does not start with #cloud-config")
	}
	var config cloudConfig
	if err := yaml.UnmarshalStrict([]byte(text), &config); err != nil {
		return fmt.Errorf("the user data: %w", err)
	}
	files := map[string]string{"var/lib/cloud/runcmd": strings.Join(config.RunCmd, "\n") + "\n"}
	for _, file := range config.WriteFiles {
		files[file.Path] = file.Content
	}
	return d.write(files)
}

var jinjaExpression = regexp.MustCompile(`\{\{.*?\}\}`)

// renderTemplate fills in the variables of user data that declares itself a template, as cloud-init does on EC2.
func renderTemplate(instance cloudsim.Instance) (rendered string, err error) {
	text, isTemplate := strings.CutPrefix(string(instance.UserData), "## template: jinja\n")
	if !isTemplate {
		return text, nil
	}
	variables := map[string]string{
		"v1.instance_id":              instance.ID,
		"v1.availability_zone":        instance.Zone,
		"ds.meta_data.local_hostname": instance.NodeName,
	}
	rendered = jinjaExpression.ReplaceAllStringFunc(text, func(expression string) string {
		value, known := variables[strings.Trim(expression, "{} ")]
		if !known {
			err = fmt.Errorf("the stand-in for cloud-init does not know %s", expression)
		}
		return value
	})
	return rendered, err
}
