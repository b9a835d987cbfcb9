"""Turns the world into readings. Changes nothing."""

# By name, so that a daemon imports only the libraries that its config needs.
KINDS = {
    "command": "sensors.command:CommandSensor",
    "host": "sensors.host:HostSensor",
    "http": "sensors.http:HttpSensor",
    "journald": "sensors.journald:JournaldSensor",
    "links": "sensors.links:LinksSensor",
    "log": "sensors.log:LogSensor",
    "mqtt": "sensors.mqtt:MqttSensor",
    "tcp": "sensors.tcp:TcpSensor",
    "teslamate": "sensors.teslamate:TeslaMateSensor",
}
