"use strict";
const charts = JSON.parse(byId("data").textContent);
update(byId("tiles"), tiles(charts.metrics));
showPanels(charts);
