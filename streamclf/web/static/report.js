"use strict";
show(JSON.parse(byId("data").textContent));
