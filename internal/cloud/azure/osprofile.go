package azure

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/cloud/sdkutil"
)

const (
	adminUser   = "capi"
	maxUserData = 65535
)

func (l *launch) osProfile() *armcompute.OSProfile {
	profile := &armcompute.OSProfile{
		ComputerName:  &l.Name,
		AdminUsername: new(adminUser),
		CustomData:    sdkutil.Optional(base64.StdEncoding.EncodeToString(l.userData)),
	}
	if l.windows() {
		profile.AdminPassword = new(password(l.token))
		profile.WindowsConfiguration = windowsSetup(*profile.AdminPassword)
		return profile
	}
	key, _ := base64.StdEncoding.DecodeString(l.spec.SSHPublicKey) // parse has checked it
	if len(key) == 0 {
		key = keyOfNobody()
	}
	profile.LinuxConfiguration = &armcompute.LinuxConfiguration{
		DisablePasswordAuthentication: new(true),
		SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{{
			Path: new("/home/" + adminUser + "/.ssh/authorized_keys"), KeyData: new(string(key)),
		}}},
	}
	return profile
}

// keyOfNobody meets Azure's demand for some way to log in without giving one: the
// public key is a hash, so its private key has never been computed. The text is one
// whose hash is a point of the curve.
func keyOfNobody() []byte {
	point := sha256.Sum256([]byte("muster: no one holds the private key"))
	key, _ := ssh.NewPublicKey(ed25519.PublicKey(point[:])) // only its length could be wrong
	return ssh.MarshalAuthorizedKey(key)
}

// passwordKey never leaves the process. The token alone would not do, because
// anyone who can read the VM's tags can read it.
var passwordKey = sync.OnceValue(rand.Text)

// password has every kind of character that Azure asks for, and none that XML escapes.
func password(token string) string {
	mac := hmac.New(sha256.New, []byte(passwordKey()))
	mac.Write([]byte(token))
	return "Aa1-" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// runUserData runs the custom data as a script, which Windows does not do unasked.
const runUserData = `<FirstLogonCommands>` +
	`<SynchronousCommand><Order>11</Order><Description>Save the user data as a script</Description>` +
	`<CommandLine>cmd /c copy C:\AzureData\CustomData.bin C:\init.ps1</CommandLine></SynchronousCommand>` +
	`<SynchronousCommand><Order>12</Order><Description>Run the user data</Description>` +
	`<CommandLine>powershell.exe -ExecutionPolicy Bypass -NonInteractive -File C:\init.ps1</CommandLine></SynchronousCommand>` +
	`</FirstLogonCommands>`

func windowsSetup(password string) *armcompute.WindowsConfiguration {
	setting := func(name armcompute.SettingNames, content string) *armcompute.AdditionalUnattendContent {
		return &armcompute.AdditionalUnattendContent{
			PassName: new("OobeSystem"), ComponentName: new("Microsoft-Windows-Shell-Setup"), SettingName: &name,
			Content: &content,
		}
	}
	logOnOnce := `<AutoLogon><Enabled>true</Enabled><LogonCount>1</LogonCount><Username>` + adminUser +
		`</Username><Password><Value>` + password + `</Value></Password></AutoLogon>`
	return &armcompute.WindowsConfiguration{
		EnableAutomaticUpdates: new(false),
		AdditionalUnattendContent: []*armcompute.AdditionalUnattendContent{
			setting(armcompute.SettingNamesAutoLogon, logOnOnce),
			setting(armcompute.SettingNamesFirstLogonCommands, runUserData),
		},
	}
}
