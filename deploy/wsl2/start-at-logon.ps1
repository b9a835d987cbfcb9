# Registers a task that starts a WSL distribution at logon and keeps it from stopping.
# To remove it: Unregister-ScheduledTask -TaskName "Guardian WSL"
param([Parameter(Mandatory)][ValidatePattern('^[\w.-]+$')][string]$Distribution)

$ErrorActionPreference = "Stop"
$me = [Security.Principal.WindowsIdentity]::GetCurrent().Name

# A service does not keep a distribution running, but a process that wsl.exe started does.
$keep = "wsl.exe --distribution $Distribution --exec sleep infinity"
$action = New-ScheduledTaskAction -Execute "powershell.exe" -Argument "-NoProfile -WindowStyle Hidden -Command $keep"
$trigger = New-ScheduledTaskTrigger -AtLogOn -User $me
# By default a task is ended after three days, and on battery.
$settings = New-ScheduledTaskSettingsSet -ExecutionTimeLimit ([TimeSpan]::Zero) `
    -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries

Register-ScheduledTask -TaskName "Guardian WSL" -Action $action -Trigger $trigger -Settings $settings
Start-ScheduledTask -TaskName "Guardian WSL"
