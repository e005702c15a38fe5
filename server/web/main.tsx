import './no-eval.ts';
import './styles/base.css';
import './styles/controls.css';
import './styles/pages.css';
import './styles/desktop.css';
import { render } from 'preact';
import { App } from './app.tsx';
import { SharedDesktop } from './desktop/shared-desktop.tsx';

const sharedThread = /^\/desktop\/([^/]+)$/.exec(location.pathname)?.[1];
render(sharedThread ? <SharedDesktop threadId={sharedThread} /> : <App />, document.body);
